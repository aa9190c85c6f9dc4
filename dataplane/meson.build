dataplane_dependencies = [
  lib,
  dependency('libdpdk', version: '>= 22.11', include_type: 'system'),
  dependency('threads'),
  declare_dependency(compile_args: '-DALLOW_EXPERIMENTAL_API'),
]

dataplane = declare_dependency(
  link_with: static_library('dataplane',
    files(
      'dataplane.cpp',
      'dpdk/eal.cpp',
      'dpdk/mbuf.cpp',
      'dpdk/pool.cpp',
      'ethernet/device.cpp',
      'ethernet/driver.cpp',
      'ethernet/ethernet_port.cpp',
      'ethernet/packet_sockets.cpp',
      'ethernet/queues.cpp',
      'fabric/datagram_receive.cpp',
      'fabric/datagram_send.cpp',
      'fabric/ib_lab_port.cpp',
      'fabric/roce_port.cpp',
      'fabric/soft_transport.cpp',
      'ip/ip_forward.cpp',
      'ip/ip_fragment.cpp',
      'ip/ip_input.cpp',
      'ip/ip_local.cpp',
      'ip/ip_output.cpp',
      'ip/reassembly.cpp',
      'ipoib/ipoib_port.cpp',
      'tables/reclaimer.cpp',
      'worker/channel.cpp',
      'worker/hold_queue.cpp',
      'worker/worker.cpp',
    ),
    cpp_args: '-fno-tree-vectorize',  # it packs header fields into vectors only to take them apart again
    dependencies: dataplane_dependencies),
  dependencies: dataplane_dependencies)
