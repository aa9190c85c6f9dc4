# What is installed beside the program. debian/ adds only what is Debian's.
prefix = get_option('prefix')
data_folder = get_option('datadir')
doc_folder = data_folder / 'doc/isthmus'

foreach unit, instance : {'isthmus.service': 'isthmus', 'isthmus@.service': '%i'}
  configure_file(
    input: 'isthmus.service.in',
    output: unit,
    configuration: {'BINDIR': prefix / get_option('bindir'), 'INSTANCE': instance},
    install_dir: 'lib/systemd/system')
endforeach

install_data('isthmus.bash', rename: 'isthmus', install_dir: data_folder / 'bash-completion/completions')
install_data('isthmus.schema.json', install_dir: data_folder / 'isthmus')
install_subdir('../configs/prometheus', install_dir: data_folder / 'isthmus')
install_subdir('../configs', exclude_directories: 'prometheus', strip_directory: true,
  install_dir: doc_folder / 'examples')
install_subdir('../docs', install_dir: doc_folder)
install_data('../README.md', install_dir: doc_folder)

# The pages have no text of their own on options or keys, so they cannot fall behind.
write_manual = [
  find_program('/usr/bin/python3', 'python3'), '-B', files('write_manual.py'), '--version', meson.project_version()]
manual_tools = files('help_text.py', 'roff.py')
custom_target('isthmus.8',
  input: 'isthmus.8.md',
  output: 'isthmus.8',
  command: [write_manual, '--program', isthmus, '@INPUT@', '@OUTPUT@'],
  depend_files: manual_tools,
  install: true,
  install_dir: get_option('mandir') / 'man8')
custom_target('isthmus.yaml.5',
  input: ['isthmus.yaml.5.md', '../docs/configuration.md'],
  output: 'isthmus.yaml.5',
  command: [write_manual, '--reference', '@INPUT1@', '@INPUT0@', '@OUTPUT@'],
  depend_files: manual_tools,
  install: true,
  install_dir: get_option('mandir') / 'man5')

import('pkgconfig').generate(
  name: 'isthmus',
  description: 'InfiniBand and RoCE wire formats, the ICRC and the GID table',
  libraries: ['-L${libdir}', '-listhmus'],
  requires: lib_dependencies,
  extra_cflags: '-std=c++20')
