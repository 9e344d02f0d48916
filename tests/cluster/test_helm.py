import base64
import json
import ssl
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from histoloop.version import __version__
from tests.cluster.control_plane import control_plane
from tests.cluster.programs import eventually

pytestmark = pytest.mark.cluster

CHART = Path(__file__).resolve().parents[2] / "deploy/helm/histoloop"
WORKERS = ["features", "inference", "outliers", "generative", "cells"]
SERVICES = ["orchestrator", "gateway", *WORKERS]
STORES = ["minio", "postgresql"]
OTHER_AUTHORITY = "-----BEGIN CERTIFICATE-----\nb3RoZXI=\n-----END CERTIFICATE-----\n"


def block(cidr):
    return [{"ipBlock": {"cidr": cidr}}]


def egress(cidr, port):
    return [{"to": block(cidr), "ports": [{"port": port}]}]


# Four replicas want the three GPUs.
BUNDLED = {
    "publicUrl": "https://slides.example.org",
    "features": {"replicas": 4, "gpus": 1},
    "outliers": {"nodeSelector": {"pool": "memory"}, "tolerations": [{"key": "reserved", "operator": "Exists"}]},
    "inference": {"resources": {"limits": {"cpu": 6}}},
    "drainSeconds": 300,
    "tls": {"apiHosts": ["api.example.org", "192.0.2.7"]},
}
EXTERNAL = {
    "publicUrl": "https://slides.example.org",
    "minio": {"enabled": False},
    "postgresql": {"enabled": False},
    "externalS3": {"url": "https://s3.example.org/tissue", "region": "eu-west-2", "existingSecret": "site-s3"},
    "externalDatabase": {"host": "db.example.org", "port": 6432, "user": "lab@site", "existingSecret": "site-db"},
    "secrets": {"existingSecret": "site-tokens"},
    "tls": {"existingSecret": "site-tls"},
    "gateway": {"tlsSecret": "site-page", "autoscaling": {"enabled": True, "maxReplicas": 9}},
    "oidc": {"issuer": "https://login.example.org", "clientId": "histoloop", "existingSecret": "site-oidc"},
    "otlpEndpoint": "https://traces.example.org:4318",
    "extraEnv": {"HTTPS_PROXY": "http://proxy.example.org:3128"},
    "ingress": {"enabled": True, "tlsSecret": "site-page"},
    "weights": {"claimName": "weights"},
    "slides": {
        "roots": ["s3://scans/2024"],
        "volumes": [{"claimName": "archive", "mountPath": "/mnt/archive"}],
        "supplementalGroups": [1500000],
    },
    "networkPolicy": {
        "ingress": {"api": block("192.0.2.1/32"), "page": block("192.0.2.2/32"), "metrics": block("192.0.2.3/32")},
        "egress": {
            "s3": egress("192.0.2.4/32", 443),
            "database": egress("192.0.2.5/32", 6432),
            "oidc": egress("192.0.2.6/32", 443),
            "otlp": egress("192.0.2.7/32", 4318),
        },
    },
}
HOSPITAL = {
    "hospital": {"enabled": True, "siteSecret": "site", "envSecret": "site-env", "service": {"type": "LoadBalancer"}},
    "networkPolicy": {
        "ingress": {"hospital": block("192.0.2.8/32")},
        "egress": {"hospital": egress("192.0.2.9/32", 2576)},
    },
}


class Release:
    def __init__(self, plane, namespace, values, *, pods):
        self.plane, self.namespace = plane, namespace
        plane.add_restricted_namespace(namespace)
        self.notes = self.helm("install", values)
        eventually(lambda: len(self.get("pods")) == pods, timeout_s=30)
        self.pods = {component(pod): pod for pod in self.get("pods")}

    def helm(self, verb, values):
        arguments = [verb, "lab", CHART, "--namespace", self.namespace, "--values=-"]
        return self.plane.output("helm", *arguments, stdin=json.dumps(values))

    def get(self, kinds):
        return self.plane.get(kinds, self.namespace)

    def named(self, kind):
        return {item["metadata"]["name"]: item for item in self.get(kind)}

    def secrets(self):
        return {
            name: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            for name, secret in self.named("secrets").items()
            if secret["type"] == "Opaque"
        }

    def templates(self):
        return {component(owner): owner["spec"]["template"] for owner in self.get("deployments,statefulsets")}

    def tls_files(self):
        """What a kubelet would put in each component's TLS volume."""
        maps = {name: item["data"] for name, item in self.named("configmaps").items()}
        stores = {"secret": self.secrets(), "configMap": maps}
        return {
            name: {path: stores[kind][source][key] for kind, source, key, path in projected(template)}
            for name, template in self.templates().items()
        }

    def flows(self):
        """The (pod, peer, port) that the policies let out, and the (peer, pod, port) that they let in."""

        def pods(selector):
            wanted = selector["matchLabels"].items()
            return [name for name, pod in self.pods.items() if wanted <= pod["metadata"]["labels"].items()]

        def ends(rule, side):
            for peer in rule.get(side) or [{}]:
                if "podSelector" in peer:
                    names = pods(peer["podSelector"])
                elif "namespaceSelector" in peer:
                    names = peer["namespaceSelector"]["matchLabels"].values()
                else:
                    names = [peer.get("ipBlock", {}).get("cidr", "anyone")]
                yield from ((name, port.get("port")) for name in names for port in rule.get("ports") or [{}])

        out, into, isolated = set(), set(), set()
        for policy in (item["spec"] for item in self.get("networkpolicies")):
            for pod in pods(policy["podSelector"]):
                isolated |= {(pod, direction) for direction in policy["policyTypes"]}
                out |= {(pod, peer, port) for rule in policy.get("egress", []) for peer, port in ends(rule, "to")}
                into |= {(peer, pod, port) for rule in policy.get("ingress", []) for peer, port in ends(rule, "from")}
        assert isolated == {(pod, direction) for pod in self.pods for direction in ("Ingress", "Egress")}
        return out, into


def component(item):
    return item["metadata"]["labels"]["app.kubernetes.io/component"]


def container(pod):
    return pod["spec"]["containers"][0]


def environment(pod):
    return {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in container(pod)["env"]}


def projected(pod):
    for volume in pod["spec"]["volumes"]:
        assert "secret" not in volume or volume["name"] == "site"
        for source in volume.get("projected", {}).get("sources", []):
            [(kind, reference)] = source.items()
            yield from ((kind, reference["name"], item["key"], item["path"]) for item in reference["items"])


def secrets_of(pod):
    references = [variable.get("valueFrom", {}).get("secretKeyRef") for variable in container(pod)["env"]]
    mounted = {(name, key) for kind, name, key, _ in projected(pod) if kind == "secret"}
    return mounted | {(reference["name"], reference["key"]) for reference in references if reference}


def handshake(certificate, key, authority, host):
    """Raises unless a client that trusts the authority accepts that server under that name."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(certificate, key)
    calling = ssl.create_default_context(cadata=authority)
    calling.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = calling.wrap_bio(down, up, server_hostname=host), serving.wrap_bio(up, down, server_side=True)
    for end in (client, server):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()


def call(files, caller, callee, host, folder):
    pair = ("public.crt", "private.key") if callee == "minio" else ("tls.crt", "tls.key")
    for name in pair:
        (folder / name).write_text(files[callee][name])
    handshake(*(folder / name for name in pair), files[caller]["ca.crt"], host)


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.add_node("plain")
        plane.add_node("memory", labels={"pool": "memory"}, taint="reserved")
        plane.add_node("two-gpus", gpus=2, taint="nvidia.com/gpu")
        plane.add_node("one-gpu", gpus=1, taint="nvidia.com/gpu")
        yield plane


@pytest.fixture(scope="module")
def bundled(plane):
    for store in STORES:
        disk = {
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(plane.folder / store)},
            "claimRef": {"namespace": "bundled", "name": f"data-lab-histoloop-{store}-0"},
        }
        plane.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": store}, "spec": disk})
    return Release(plane, "bundled", BUNDLED, pods=13)


@pytest.fixture(scope="module")
def external(plane):
    return Release(plane, "external", EXTERNAL, pods=7)


def test_the_chart_is_clean_and_of_this_version(plane):
    plane.output("helm", "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_every_pod_is_admitted_where_an_unrestricted_one_is_not(plane, bundled):
    counts = Counter(map(component, bundled.get("pods")))
    assert counts == dict.fromkeys(SERVICES + STORES, 1) | {"gateway": 2, "features": 4}
    refused = plane.run("kubectl", "run", "unrestricted", "--image=histoloop", "--namespace", bundled.namespace)
    assert 'violates PodSecurity "restricted' in refused.stderr
    for pod in bundled.pods.values():
        assert not pod["spec"]["enableServiceLinks"]
        assert not any(volume["name"].startswith("kube-api-access") for volume in pod["spec"]["volumes"])
        assert container(pod)["securityContext"]["readOnlyRootFilesystem"]


def test_gpu_pods_fill_the_gpus_and_the_others_keep_off_them(bundled):
    def settled():
        pods = bundled.get("pods")
        waiting = [pod for pod in pods if "nodeName" not in pod["spec"]]
        return len(waiting) == 1 and "Insufficient nvidia.com/gpu" in json.dumps(waiting[0]["status"]) and pods

    places = Counter((component(pod), pod["spec"].get("nodeName")) for pod in eventually(settled, timeout_s=45))
    assert places == {
        ("features", "two-gpus"): 2,
        ("features", "one-gpu"): 1,
        ("features", None): 1,
        ("outliers", "memory"): 1,
        ("gateway", "plain"): 2,
        **{(name, "plain"): 1 for name in ("orchestrator", "inference", "generative", "cells", *STORES)},
    }


def test_a_gpu_request_selects_the_image_the_device_and_a_rollout_that_needs_no_spare(bundled):
    for name in SERVICES:
        flavour, device = ("gpu", "cuda") if name == "features" else ("cpu", None)
        assert container(bundled.pods[name])["image"] == f"histoloop:{__version__}-{flavour}"
        assert environment(bundled.pods[name]).get("HISTOLOOP_DEVICE") == device
    rollouts = {component(item): item["spec"]["strategy"]["rollingUpdate"] for item in bundled.get("deployments")}
    assert (rollouts["features"]["maxSurge"], rollouts["inference"]["maxUnavailable"]) == (0, 0)


def test_services_are_probed_and_have_time_to_drain(bundled):
    for name in SERVICES:
        pod = bundled.pods[name]
        settings, own = environment(pod), container(pod)
        ports = {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in own["ports"]}
        assert own["args"] == ["serve", name]
        assert ports["service"] == settings["HISTOLOOP_LISTEN"]
        for probe, path in {"startupProbe": "/livez", "readinessProbe": "/readyz", "livenessProbe": "/livez"}.items():
            request = own[probe]["httpGet"]
            assert (ports[request["port"]], request["path"]) == (settings["HISTOLOOP_MONITOR_LISTEN"], path)
        pause = own["lifecycle"]["preStop"]["sleep"]["seconds"] if "lifecycle" in own else 0
        assert pod["spec"]["terminationGracePeriodSeconds"] - pause > int(settings["HISTOLOOP_DRAIN_S"]) == 300
        threads = settings["HISTOLOOP_THREADS"]["resourceFieldRef"]["resource"]
        assert threads == ("limits.cpu" if name == "inference" else "requests.cpu")


def test_the_orchestrator_migrates_first_with_the_same_settings(bundled):
    pod = bundled.pods["orchestrator"]
    [migrate] = pod["spec"]["initContainers"]
    assert migrate["args"] == ["migrate"]
    assert all(migrate[part] == container(pod)[part] for part in ("image", "env", "volumeMounts"))


def test_budgets_find_their_pods(bundled):
    def counted():
        return {component(item): item["status"]["expectedPods"] for item in bundled.get("poddisruptionbudgets")}

    eventually(lambda: counted() == dict.fromkeys(WORKERS, 1) | {"features": 4, "gateway": 2}, timeout_s=20)


def test_each_pod_gets_only_its_own_secrets(bundled):
    s3 = {"s3-access-key", "s3-secret-key"}
    needed = {
        "orchestrator": {*s3, "worker-token", "gateway-token", "admin-token", "database-password"},
        "gateway": {"gateway-token"},
        "minio": s3,
        "postgresql": {"database-password"},
        **{name: {*s3, "worker-token"} for name in WORKERS},
    }
    secrets = bundled.secrets()
    for name, pod in bundled.pods.items():
        assert {key for _, key in secrets_of(pod)} == needed[name] | {f"{name}.crt", f"{name}.key"}
        assert all(len(secrets[secret][key]) >= 32 for secret, key in secrets_of(pod))
    assert len(set(secrets["lab-histoloop-secrets"].values())) == 6
    assert environment(bundled.pods["orchestrator"])["HISTOLOOP_TOKEN"]["secretKeyRef"]["key"] == "admin-token"
    assert not any(value in bundled.notes for value in secrets["lab-histoloop-secrets"].values())


def test_every_address_leads_to_a_server_whose_certificate_covers_it(bundled, tmp_path):
    files = bundled.tls_files()
    services = {f"{name}.bundled.svc.cluster.local": item["spec"] for name, item in bundled.named("services").items()}
    reached = set()
    for caller in SERVICES:
        for variable, value in environment(bundled.pods[caller]).items():
            if "://" not in value or variable == "HISTOLOOP_PUBLIC_URL":
                continue
            url = urlsplit(value)
            service = services[url.hostname]
            selector = service["selector"].items()
            [callee] = [name for name, pod in bundled.pods.items() if selector <= pod["metadata"]["labels"].items()]
            assert (
                url.port == service["ports"][0]["port"] == container(bundled.pods[callee])["ports"][0]["containerPort"]
            )
            if variable.endswith("_ADDRESS"):
                assert (variable, service["clusterIP"]) == (f"HISTOLOOP_{callee.upper()}_ADDRESS", "None")
            call(files, caller, callee, url.hostname, tmp_path)
            reached.add(callee)
    assert reached == {"orchestrator", *WORKERS, *STORES}

    for host in ("api.example.org", "192.0.2.7", "localhost"):
        call(files, "gateway", "orchestrator", host, tmp_path)
    call(files, "gateway", "gateway", "slides.example.org", tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        call(files, "orchestrator", "gateway", "lab-histoloop-postgresql.bundled.svc.cluster.local", tmp_path)


def test_the_network_allows_only_the_needed_flows(bundled):
    inside = {
        ("gateway", "orchestrator", 7000),
        ("orchestrator", "postgresql", 5432),
        *(("orchestrator", name, 7000) for name in WORKERS),
        *((name, "minio", 9000) for name in ("orchestrator", *WORKERS)),
    }
    dns = {(name, "kube-system", 53) for name in SERVICES}
    hub = {(name, "0.0.0.0/0", 443) for name in ("features", "inference", "cells")}
    assert bundled.flows() == (inside | dns | hub, inside)


def test_external_flows_are_opened_only_for_the_pods_that_use_them(external):
    inside = {("gateway", "orchestrator", 7000), *(("orchestrator", name, 7000) for name in WORKERS)}
    out, into = external.flows()
    assert out == inside | {
        *((name, "kube-system", 53) for name in SERVICES),
        *((name, "192.0.2.4/32", 443) for name in ("orchestrator", *WORKERS)),
        ("orchestrator", "192.0.2.5/32", 6432),
        *((name, "192.0.2.6/32", 443) for name in ("orchestrator", "gateway")),
        *((name, "192.0.2.7/32", 4318) for name in SERVICES),
    }
    assert into == inside | {
        ("192.0.2.1/32", "orchestrator", 7000),
        ("192.0.2.2/32", "gateway", 8443),
        *(("192.0.2.3/32", name, 9090) for name in SERVICES),
    }


def test_external_mode_uses_the_sites_stores_and_secrets(external):
    assert set(external.pods) == set(SERVICES)
    assert not external.secrets()
    settings = environment(external.pods["orchestrator"])
    database = urlsplit(settings["HISTOLOOP_DATABASE_URL"])
    assert database.netloc == "lab%40site@db.example.org:6432"
    assert parse_qs(database.query) == {"sslmode": ["verify-full"], "sslrootcert": [settings["HISTOLOOP_TLS_CA"]]}
    assert settings["PGPASSWORD"]["secretKeyRef"]["name"] == "site-db"
    assert settings["HISTOLOOP_S3_URL"] == "https://s3.example.org/tissue"
    assert settings["HISTOLOOP_S3_REGION"] == "eu-west-2"
    assert settings["HTTPS_PROXY"] == "http://proxy.example.org:3128"
    assert {name for name, _ in secrets_of(external.pods["features"])} == {"site-s3", "site-tokens", "site-tls"}
    assert secrets_of(external.pods["gateway"]) == {
        ("site-tokens", "gateway-token"),
        ("site-oidc", "oidc-client-secret"),
        ("site-page", "tls.crt"),
        ("site-page", "tls.key"),
        ("site-tls", "ca.crt"),
    }


def test_slides_and_weights_are_mounted_read_only_where_they_are_read(external):
    def mounting(path):
        mounts = ((name, mount) for name, pod in external.pods.items() for mount in container(pod)["volumeMounts"])
        return {name: mount.get("readOnly") for name, mount in mounts if mount["mountPath"] == path}

    assert mounting("/mnt/archive") == {"orchestrator": True, "features": True}
    assert mounting("/weights") == {"features": True, "inference": True, "cells": True}
    assert environment(external.pods["inference"])["HISTOLOOP_WEIGHTS"] == "/weights"
    assert environment(external.pods["orchestrator"])["HISTOLOOP_ROOTS"] == "s3://scans/2024,file:///mnt/archive"
    assert external.pods["features"]["spec"]["securityContext"]["supplementalGroups"] == [1500000]


def test_the_ingress_leads_to_the_gateway(external):
    [rule] = external.get("ingresses")[0]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = external.named("services")[backend["name"]]
    assert (rule["host"], component(service)) == ("slides.example.org", "gateway")
    assert backend["port"]["name"] == service["spec"]["ports"][0]["name"]


def test_the_hospital_service_has_its_site_file_its_ports_a_spool_and_no_other_secret(plane, tmp_path):
    release = Release(plane, "joined", HOSPITAL, pods=11)
    pod, service = release.pods["hospital"], release.named("services")["lab-histoloop-hospital"]["spec"]
    own, volumes = container(pod), {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in own["volumeMounts"]}
    assert (own["args"], mounts["/site"]["secret"]["secretName"]) == (["hospital", "run", "/site/site.toml"], "site")
    assert mounts["/spool"]["persistentVolumeClaim"]["claimName"] in release.named("persistentvolumeclaims")
    assert (own["envFrom"], secrets_of(pod)) == ([{"secretRef": {"name": "site-env"}}], set())
    ports = {port["name"]: port["containerPort"] for port in own["ports"]}
    assert {port["port"]: ports[port["targetPort"]] for port in service["ports"]} == {2575: 2575, 11112: 11112}
    assert (service["externalTrafficPolicy"], ports[own["readinessProbe"]["httpGet"]["port"]]) == ("Local", 9090)
    host = urlsplit(environment(pod)["HISTOLOOP_WORKSPACE"]).hostname
    call(release.tls_files(), "hospital", "orchestrator", host, tmp_path)
    out, into = ({flow for flow in flows if "hospital" in flow} for flows in release.flows())
    inside = {("hospital", "orchestrator", 7000)}
    assert out == inside | {("hospital", "kube-system", 53), ("hospital", "192.0.2.9/32", 2576)}
    assert into == inside | {("192.0.2.8/32", "hospital", port) for port in (2575, 11112)}


def test_a_hospital_service_without_a_receiver_has_neither_its_port_nor_a_spool(plane):
    values = HOSPITAL | {"hospital": HOSPITAL["hospital"] | {"ports": {"receiver": 0}}}
    rendered = plane.output("helm", "template", CHART, "--values=-", stdin=json.dumps(values))
    assert ["2575" in rendered, "receiver" in rendered, "/spool" in rendered] == [True, False, False]


def test_an_upgrade_leaves_the_autoscalers_count_alone(plane):
    values = {"gateway": {"autoscaling": {"enabled": True}}}
    release = Release(plane, "scaled", values, pods=9)
    [autoscaler] = release.get("horizontalpodautoscalers")
    target = autoscaler["spec"]["scaleTargetRef"]["name"]
    plane.output("kubectl", "scale", "deployment", target, "--replicas=3", "--namespace", release.namespace)
    release.helm("upgrade", values)
    assert release.named("deployments")["lab-histoloop-gateway"]["spec"]["replicas"] == 3


def test_secrets_and_certificates_outlast_upgrades_and_reinstalling(plane, bundled, tmp_path):
    release = Release(plane, "upgraded", {}, pods=10)
    secrets, templates = release.secrets(), release.templates()
    assert not set(secrets["lab-histoloop-secrets"].values()) & set(bundled.secrets()["lab-histoloop-secrets"].values())

    release.helm("upgrade", {"features": {"replicas": 2}})
    assert (release.secrets(), release.templates()) == (secrets, templates)

    plane.output("helm", "uninstall", "lab", "--namespace", release.namespace)
    release.helm("install", {})
    assert release.secrets() == secrets

    release.helm("upgrade", {"tls": {"apiHosts": ["moved.example.org"]}})
    changed = {key for name, data in release.secrets().items() for key in data if data[key] != secrets[name][key]}
    assert changed == {"orchestrator.crt", "orchestrator.key", "orchestrator.hosts"}
    assert [name for name, template in release.templates().items() if template != templates[name]] == ["orchestrator"]
    call(release.tls_files(), "gateway", "orchestrator", "moved.example.org", tmp_path)

    release.helm("upgrade", {"tls": {"caBundle": OTHER_AUTHORITY}})
    assert release.tls_files()["features"]["ca.crt"] == secrets["lab-histoloop-tls"]["ca.crt"] + OTHER_AUTHORITY
    assert release.templates()["features"] != templates["features"]


def test_the_longest_release_name_still_gives_pods(plane):
    plane.add_restricted_namespace("long")
    plane.output("helm", "install", "n" * 53, CHART, "--namespace=long")
    eventually(lambda: len(plane.get("pods", "long")) == 10, timeout_s=30)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"features": {"gpu": 1}}, "gpu"),
        ({"features": {"gpus": 0.5}}, "gpus"),
        ({"features": {"replicas": 0}}, "replicas"),
        ({"features": {"resources": {"limits": {"memory": "8GB"}}}}, "memory"),
        ({"features": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}, "nvidia.com/gpu"),
        ({"orchestrator": {"replicas": 2}}, "replicas"),
        ({"gateway": {"gpus": 1}}, "gpus"),
        ({"publicUrl": "http://slides.example.org"}, "publicUrl"),
        ({"publicUrl": "https://example.org/slides"}, "publicUrl"),
        ({"externalS3": {"url": "http://s3.example.org/tissue"}}, "url"),
        ({"slides": {"roots": ["/mnt/slides"]}}, "roots"),
        ({"slides": {"volumes": [{"claimName": "slides", "mountPath": "/etc"}]}}, "mountPath"),
        ({"networkPolicy": {"egress": {"s3": [{"to": []}]}}}, "s3"),
        ({"tls": {"caBundle": "ca.pem"}}, "caBundle"),
        ({"hospital": {"ports": {"receiver": 104}}}, "receiver"),
    ],
)
def test_the_schema_refuses(plane, values, named):
    refused = plane.run("helm", "template", CHART, "--values=-", stdin=json.dumps(values))
    assert "specifications of the schema" in refused.stderr
    assert named in refused.stderr


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"externalS3": {}}, "set externalS3.url"),
        ({"externalDatabase": {}}, "set externalDatabase.host"),
        ({"minio": {}}, "set minio.enabled to false"),
        ({"postgresql": {}}, "set postgresql.enabled to false"),
        ({"tls": {}}, "Set tls.caBundle"),
        ({"oidc": {"issuer": "https://login.example.org"}}, "oidc.clientId"),
        ({"publicUrl": "https://localhost"}, "An Ingress needs"),
        ({"networkPolicy": {"egress": EXTERNAL["networkPolicy"]["egress"]}}, "Set networkPolicy.ingress.page"),
        ({"networkPolicy": {"ingress": EXTERNAL["networkPolicy"]["ingress"]}}, "Set networkPolicy.egress.database"),
        ({"features": {"autoscaling": {"enabled": True, "minReplicas": 5}}}, "above maxReplicas"),
        ({"extraEnv": {"HISTOLOOP_TOKEN": "mine"}}, "extraEnv cannot hold HISTOLOOP_TOKEN"),
        ({"hospital": {"enabled": True}}, "set hospital.siteSecret"),
        ({"hospital": {"ports": {"receiver": 2575}}}, "two different numbers"),
        ({"hospital": HOSPITAL["hospital"]}, "Set networkPolicy.egress.hospital"),
    ],
)
def test_values_that_could_not_work_together_are_refused_with_advice(plane, change, advice):
    assert advice in plane.run("helm", "template", CHART, "--values=-", stdin=json.dumps(EXTERNAL | change)).stderr
