subdir('decode')

cli_sources = files('decode.cpp', 'main.cpp')
cli_dependencies = [config, decode, dependency('CLI11', include_type: 'system')]
