subdir('decode')

cli_sources = files('check.cpp', 'decode.cpp', 'load_config.cpp', 'main.cpp', 'run.cpp', 'show.cpp')
cli_dependencies = [control, decode, dependency('CLI11', include_type: 'system')]
