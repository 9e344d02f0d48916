"""The frozen model that a route names."""

from histoloop.cells.model import CellModel
from histoloop.errors import InvalidInput
from histoloop.model import Model
from histoloop.project import Project
from histoloop_server.hospital.site import Route


def model_of(project: Project, route: Route) -> Model | CellModel:
    if not project.is_about_cells:
        return project.model(route.model)
    model = project.cells.model(route.model)
    # Nuclei are counted in cytology and in tissue alike, so either default could be the wrong one.
    if "stains" not in route.model_fields_set or not route.stains:
        raise InvalidInput(
            f"The route of {route.model}, a model of cells, does not say which stain it reads. Give it "
            'stains = ["Papanicolaou"] for cytology, or else the names of the stain that the model learnt from.'
        )
    return model
