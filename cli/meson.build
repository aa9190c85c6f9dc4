subdir('capture')
subdir('decode')
subdir('doctor')
subdir('top')

cli_sources = files(
  'answers.cpp', 'check.cpp', 'decode.cpp', 'doctor.cpp', 'fabric_commands.cpp', 'load_config.cpp', 'main.cpp',
  'rping.cpp', 'run.cpp', 'show.cpp')
cli_sources += files('capture.cpp', 'explain.cpp', 'interruption.cpp', 'packet_request.cpp', 'ping.cpp', 'top.cpp')
cli_dependencies = [capture, control, decode, doctor, top, dependency('CLI11', include_type: 'system')]
