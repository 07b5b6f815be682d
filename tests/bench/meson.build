test_programs += executable('library', 'library.c', dependencies: libjiffy, build_by_default: false)
