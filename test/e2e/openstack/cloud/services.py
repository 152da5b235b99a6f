"""Runs the OpenStack service that the argument names, in the current directory."""
import os
import sys

NAME = sys.argv.pop(1)
DIR = os.getcwd()
sys.argv += ["--config-file", f"{DIR}/etc/{NAME}.conf"]


def serve(app, port):
    """Serve one request at a time, which keeps SQLite's writers apart."""
    from wsgiref import simple_server
    simple_server.WSGIServer.request_queue_size = 128
    simple_server.make_server("127.0.0.1", port, app).serve_forever()


def keystone():
    os.environ["OS_KEYSTONE_CONFIG_FILES"] = sys.argv[-1]
    from keystone.server import wsgi
    serve(wsgi.initialize_public_application(), 5000)


def placement():
    os.environ["OS_PLACEMENT_CONFIG_DIR"] = f"{DIR}/etc"
    from placement import wsgi
    serve(wsgi.init_application(), 8778)


def glance():
    from glance.cmd import api
    api.main()


def neutron():
    import neutron.cmd.eventlet  # monkey-patches; must come first
    from neutron import server, service
    # Neutron's migrations do not run on SQLite: make the tables from the models.
    import sqlalchemy
    from neutron.db.migration.models import head
    head.get_metadata().create_all(sqlalchemy.create_engine(f"sqlite:///{DIR}/db/neutron.db"))
    # There is no L2 agent, and Nova fails a server whose port is not bound: bind them all.
    from neutron.tests.unit.plugins.ml2.drivers.mechanism_logger import LoggerMechanismDriver
    LoggerMechanismDriver.bind_port = lambda self, port: port.set_binding(
        port.segments_to_bind[0]["id"], "ovs", {}, status="ACTIVE")
    server.boot_server(lambda: service.serve_wsgi(service.NeutronApiService).wait())


def nova():
    import nova.monkey_patch  # must come first
    from nova import config, objects, service
    from oslo_log import log
    config.parse_args(sys.argv)
    log.setup(config.CONF, "nova")
    objects.register_all()
    from nova import context
    from nova.cmd import manage
    from nova.db import migration
    cell0, cell1 = (f"sqlite:///{DIR}/db/{n}.db?timeout=30" for n in ("nova_cell0", "nova"))
    migration.db_sync(database="api")
    cells = manage.CellV2Commands()
    cells.map_cell0(cell0)
    cells.create_cell("cell1", cell1, "fake://")
    manage.DbCommands().sync()
    for name in ("conductor", "scheduler", "compute"):
        service.Service.create(binary="nova-" + name, topic=name).start()
    cells.discover_hosts()
    apis = [service.WSGIService(name) for name in ("metadata", "osapi_compute")]
    for api in apis:
        api.start()
    apis[-1].wait()


def octavia():
    import threading
    import time
    from octavia.api import app
    from oslo_config import cfg
    api = app.setup_app(argv=sys.argv)

    # Octavia's migrations do not run on SQLite: make the tables from the models,
    # and add the lookup rows that its foreign keys need.
    from octavia.common import constants as c
    from octavia.db import api as db, base_models, models as m
    base_models.BASE.metadata.create_all(db.get_engine())
    for model, names in {
        m.ProvisioningStatus: c.SUPPORTED_PROVISIONING_STATUSES,
        m.OperatingStatus: c.SUPPORTED_OPERATING_STATUSES,
        m.HealthMonitorType: c.SUPPORTED_HEALTH_MONITOR_TYPES,
        m.Algorithm: c.SUPPORTED_LB_ALGORITHMS,
        m.Protocol: c.SUPPORTED_PROTOCOLS,
        m.SessionPersistenceType: c.SUPPORTED_SP_TYPES,
        m.AmphoraRoles: c.SUPPORTED_AMPHORA_ROLES,
        m.LBTopology: c.SUPPORTED_LB_TOPOLOGIES,
        m.VRRPAuthMethod: c.SUPPORTED_VRRP_AUTH,
        m.L7RuleType: c.SUPPORTED_L7RULE_TYPES,
        m.L7RuleCompareType: c.SUPPORTED_L7RULE_COMPARE_TYPES,
        m.L7PolicyAction: c.SUPPORTED_L7POLICY_ACTIONS,
        m.ClientAuthenticationMode: c.SUPPORTED_CLIENT_AUTH_MODES,
    }.items():
        db.get_engine().execute(model.__table__.insert(), [{"name": n} for n in set(names)])

    # Jobs and requests take turns, or SQLite answers "database is locked".
    from oslo_messaging.rpc import dispatcher
    dispatch, turn = dispatcher.RPCDispatcher.dispatch, threading.Lock()

    def late_dispatch(self, message):
        time.sleep(0.5)  # long enough for a client to see PENDING_*
        with turn:
            return dispatch(self, message)

    def locked_api(environ, start_response):
        with turn:
            return api(environ, start_response)

    dispatcher.RPCDispatcher.dispatch = late_dispatch
    from octavia.controller.queue.v2 import consumer
    consumer.ConsumerService(0, cfg.CONF).run()
    serve(locked_api, 9876)


globals()[NAME]()
