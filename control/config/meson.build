config = declare_dependency(dependencies: lib)
