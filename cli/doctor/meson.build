doctor = declare_dependency(
  link_with: static_library('doctor',
    files(
      'adapter_checks.cpp',
      'examination.cpp',
      'machine.cpp',
      'memory_checks.cpp',
      'pci_checks.cpp',
      'placement_checks.cpp',
      'report.cpp',
      'suggestion.cpp',
      'survey.cpp',
    ),
    dependencies: control),
  dependencies: control)
