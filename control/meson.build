subdir('config')

control_dependencies = [
  config,
  dataplane,
  json,
  dependency('libevent_core', include_type: 'system'),
  dependency('spdlog', include_type: 'system'),
]

control = declare_dependency(
  link_with: static_library('control',
    files(
      'dispatcher.cpp',
      'event_loop.cpp',
      'gateway.cpp',
      'infiniband/fabric_administrator.cpp',
      'infiniband/membership_audit.cpp',
      'infiniband/sa_session.cpp',
      'ip/host.cpp',
      'ip/interface.cpp',
      'ip/routes.cpp',
      'ipoib/groups.cpp',
      'ipoib/ipoib_link.cpp',
      'ipoib/paths.cpp',
      'link/ethernet_link.cpp',
      'log.cpp',
      'management/client.cpp',
      'management/instance.cpp',
      'management/queries.cpp',
      'management/requests.cpp',
      'management/server.cpp',
      'management/topics.cpp',
      'neighbor/announcer.cpp',
      'neighbor/neighbors.cpp',
      'neighbor/responder.cpp',
      'network.cpp',
      'ports.cpp',
      'roce/local_administrator.cpp',
      'roce/underlay_link.cpp',
    ),
    dependencies: control_dependencies),
  dependencies: control_dependencies)
