"""The owner of everything that a test sets up."""
import subprocess
from contextlib import ExitStack

from harness.environment import require_root
from harness.gateway import Gateway
from harness.namespace import Namespace
from harness.wire import Wire


class Lab(ExitStack):
    """Takes it all down again in reverse order, whatever fails on the way."""

    open_labs = []

    def __init__(self, folder):
        super().__init__()
        require_root()
        self.folder = folder
        self.gateways = []
        self.wires = []

    def __enter__(self):
        self.open_labs.append(self)
        self.callback(self.open_labs.remove, self)
        return self

    @classmethod
    def all_gateways(cls):
        return [gateway for lab in cls.open_labs for gateway in lab.gateways]

    def nested(self):
        """For a fixture with parameters, whose gateways should go before the next ones come."""
        return Lab(self.folder)

    def namespace(self, role):
        namespace = self.enter_context(Namespace(role))
        namespace.sysctl("ipv6/conf/default/disable_ipv6", 1)
        return namespace

    def gateway(self, namespace, *config):
        """Not started yet."""
        self.gateways.append(self.enter_context(Gateway(namespace, self.folder, *config)))
        return self.gateways[-1]

    def wire(self, namespace, device):
        self.wires.append(self.enter_context(Wire(namespace, device)))
        return self.wires[-1]

    def background(self, namespace, *command):
        process = self.enter_context(subprocess.Popen(namespace.command(*command), stdin=subprocess.DEVNULL,
                                                      stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        self.callback(process.kill)
        return process
