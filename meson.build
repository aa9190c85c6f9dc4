project('isthmus', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'b_ndebug=if-release', 'b_staticpic=false',
    'b_pch=false'])  # ccache cannot reuse what was built with a precompiled header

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

includes = include_directories('.', 'include')
install_subdir('include/isthmus', install_dir: get_option('includedir'))

subdir('lib')
subdir('dataplane')
subdir('control')
subdir('cli')

isthmus = executable('isthmus', cli_sources,
  cpp_pch: 'cli/pch/cli.hpp',
  dependencies: cli_dependencies,
  link_args: '-Wl,-z,relro,-z,now',
  install: true)

subdir('packaging')
subdir('tests')
