subdir('lib')
subdir('cli')
subdir('keeper')
subdir('import')
subdir('net')
subdir('confinement')
subdir('emulate')
subdir('python')
if not is_wheel
  subdir('examples')
  subdir('man')
  subdir('completion')
endif
