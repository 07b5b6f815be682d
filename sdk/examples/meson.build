pool_example = files('pool.c')

# Not installed: this puts it before the compiler and the static analysers.
executable('pool', pool_example, include_directories: '../include', dependencies: libjiffy)
