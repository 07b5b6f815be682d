/* What jiffy-source tells libjiffy. */
#pragma once

#include "sdk/include/jiffy.h"

/* A step of its progress, its failure or, with neither a code nor a text, its success. */
void tell_caller(const jiffy_error *message);
void tell_step(const char *step);
