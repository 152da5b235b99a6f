"""Fills a fresh cloud: the argument is `identity` or `resources`."""
import json
import os
import sys

import openstack

PASSWORD = os.environ["PASSWORD"]
ENDPOINTS = {"compute": "8774/v2.1", "placement": "8778", "image": "9292", "network": "9696", "load-balancer": "9876"}


def connect(user):
    return openstack.connect(
        load_yaml_config=False, load_envvars=False, region_name="RegionOne", auth_url="http://127.0.0.1:5000/v3",
        username=user, password=PASSWORD, project_name=user, user_domain_id="default", project_domain_id="default")


def identity():
    """The catalog, and two ordinary users with a project each."""
    keystone = connect("admin").identity
    for kind, address in ENDPOINTS.items():
        service = keystone.create_service(name=kind, type=kind)
        for interface in ("public", "internal"):
            keystone.create_endpoint(service_id=service.id, interface=interface, region_id="RegionOne",
                                     url="http://127.0.0.1:" + address)
    roles = keystone.find_role("member"), keystone.create_role(name="load-balancer_member")
    for name in ("demo", "other"):
        project = keystone.create_project(name=name, domain_id="default")
        user = keystone.create_user(name=name, domain_id="default", password=PASSWORD)
        for role in roles:
            keystone.assign_project_role_to_user(project, user, role)


def resources():
    """An image, flavors, and two networks, one of them routed to an external one."""
    admin, demo = connect("admin"), connect("demo")
    image = admin.image.create_image("empty", data=b"\0" * 512, disk_format="raw", container_format="bare",
                                     visibility="public")
    for flavor_id, name in (("small", "m1.small"), ("odd", "Small HD 4GB")):
        admin.compute.create_flavor(id=flavor_id, name=name, ram=512, vcpus=1, disk=1)
    public = admin.network.create_network(name="public", is_router_external=True)
    admin.network.create_subnet(network_id=public.id, ip_version=4, cidr="203.0.113.0/24")

    network = demo.network
    private, storage = (network.create_network(name=name) for name in ("private", "storage"))
    subnet = network.create_subnet(network_id=private.id, ip_version=4, cidr="192.0.2.0/24")
    network.create_subnet(network_id=storage.id, ip_version=6, cidr="2001:db8::/64")
    router = network.create_router(name="router", external_gateway_info={"network_id": public.id})
    network.add_interface_to_router(router, subnet_id=subnet.id)

    with open("seeded.json", "w") as file:
        json.dump({"password": PASSWORD, "user": demo.current_user_id, "project": demo.current_project_id,
                   "image": image.id, "subnet": subnet.id,
                   "private": private.id, "storage": storage.id, "public": public.id}, file)


{"identity": identity, "resources": resources}[sys.argv[1]]()
