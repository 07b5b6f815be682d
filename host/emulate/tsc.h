/* The rate of this machine's time-stamp counter. */
#pragma once

unsigned tsc_measure_mhz(void);
