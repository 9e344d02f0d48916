"""How a discriminator between labelled and unlabelled patches is trained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Attributes:
    halvings: Of the learning rate, spread evenly over the epochs.
    balanced: The two sides weigh the same.
    enough_accuracy: Training stops above this.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    halvings: int
    balanced: bool
    enough_accuracy: float
