project('isthmus', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'b_ndebug=if-release', 'b_staticpic=false',
    'unity=on', 'unity_size=16'])  # most of the compiler's time goes into headers

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-fno-strict-aliasing',  # wire headers are read in place
  '-fno-semantic-interposition',
  '-Wshadow', '-Wnon-virtual-dtor', '-Wno-missing-field-initializers',
  language: 'cpp')
if host_machine.cpu_family() == 'x86_64'
  add_project_arguments('-march=corei7', '-mtune=generic', language: 'cpp')  # the oldest CPU that DPDK runs on
endif

fmt = dependency('fmt', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
cpp.check_header('tl/expected.hpp', required: true)

# What is inlined into the packet path must not depend on which files happen to be compiled together.
packet_path_options = get_option('optimization') == '3' ? ['unity=off'] : []

includes = include_directories('.', 'include')
install_subdir('include/isthmus', install_dir: get_option('includedir'))

subdir('lib')
subdir('dataplane')
subdir('control')
subdir('cli')

isthmus = executable('isthmus', cli_sources,
  dependencies: cli_dependencies,
  link_args: '-Wl,-z,relro,-z,now',
  install: true)

subdir('packaging')
subdir('tests')
