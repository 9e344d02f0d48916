"""A real Kubernetes control plane on loopback. It has no kubelet, so pods are admitted and bound but never run."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.cluster.programs import eventually, free_port, program


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"

    def run(self, name, *arguments, stdin=None):
        # Nothing is inherited, as HELM_KUBEAPISERVER and the like would aim these at the user's own cluster.
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)}
        command = [program(name), *map(str, arguments)]
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)

    def output(self, name, *arguments, stdin=None):
        done = self.run(name, *arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.output("kubectl", "create", "--filename=-", stdin=json.dumps(listed))

    def get(self, kinds, namespace):
        return json.loads(self.output("kubectl", "get", kinds, "--namespace", namespace, "--output=json"))["items"]

    def add_node(self, name, *, gpus=0, labels=None, taint=None):
        room = {"cpu": "256", "memory": "1Ti", "pods": "110", "nvidia.com/gpu": str(gpus)}
        self.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
                "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []},
                "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
            }
        )

    def add_restricted_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        eventually(lambda: self.get("serviceaccounts", name))


@contextmanager
def control_plane(folder):
    plane = ControlPlane(folder)
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    _write_credentials(plane, port)
    servers = {}

    with ExitStack() as stack:

        def start(name, *arguments):
            command = [program(name), *arguments]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            servers[name] = stack.enter_context(subprocess.Popen(command, env={}, stdout=log, stderr=log))
            stack.callback(servers[name].kill)

        def ready():
            for name, server in servers.items():
                assert server.poll() is None, (folder / f"{name}.log").read_text()[-2000:]
            # Without the certificate, kubectl has no usable settings and could fall back on a default address.
            return (folder / "apiserver.crt").exists() and not plane.run("kubectl", "get", "--raw=/readyz").returncode

        start(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            # The reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://issuer.invalid",
            f"--service-account-key-file={folder / 'accounts.key'}",
            f"--service-account-signing-key-file={folder / 'accounts.key'}",
            "--service-cluster-ip-range=10.96.0.0/24",
            # With no kubelet to report on them, the nodes would be tainted as not ready.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        eventually(ready)
        client = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        start("kube-scheduler", *client)
        start(
            "kube-controller-manager",
            *client,
            "--controllers=deployment,replicaset,statefulset,serviceaccount,persistentvolume-binder,disruption",
            "--pvclaimbinder-sync-period=1s",
            f"--flex-volume-plugin-dir={folder / 'plugins'}",
        )
        yield plane


def _write_credentials(plane, port):
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (plane.folder / "accounts.key").write_bytes(key)
    token = secrets.token_hex(16)
    (plane.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(plane.folder / "apiserver.crt")}
    settings = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    plane.kubeconfig.touch(0o600)
    plane.kubeconfig.write_text(json.dumps(settings))
