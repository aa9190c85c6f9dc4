decode = declare_dependency(dependencies: lib)
