top = declare_dependency(
  link_with: static_library('top', files('frame.cpp', 'rates.cpp', 'screen.cpp'), dependencies: lib),
  dependencies: lib)
