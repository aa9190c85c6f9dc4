subdir('decode')

cli_sources = files('main.cpp')
cli_dependencies = [config, decode, dependency('CLI11', include_type: 'system')]
