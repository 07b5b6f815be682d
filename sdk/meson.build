subdir('cli')
subdir('confinement')
subdir('python')
if not is_wheel
  subdir('examples')
  subdir('man')
  subdir('completion')
endif
