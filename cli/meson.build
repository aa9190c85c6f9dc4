subdir('decode')

cli_sources = files('check.cpp', 'decode.cpp', 'load_config.cpp', 'main.cpp')
cli_dependencies = [config, decode, dependency('CLI11', include_type: 'system')]
