subdir('capture')
subdir('decode')
subdir('doctor')
subdir('top')

cli_sources = files(
  'answers.cpp', 'capture.cpp', 'check.cpp', 'decode.cpp', 'doctor.cpp', 'drain.cpp', 'explain.cpp',
  'fabric_commands.cpp', 'interruption.cpp', 'load_config.cpp', 'main.cpp', 'packet_request.cpp', 'ping.cpp',
  'reload.cpp', 'rping.cpp', 'run.cpp', 'show.cpp', 'top.cpp')
cli_dependencies = [capture, control, decode, doctor, top, dependency('CLI11', include_type: 'system')]
