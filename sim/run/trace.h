/* A tap that describes each packet in the trace. Its data is the run. */
#ifndef IBWAY_SIM_RUN_TRACE_H
#define IBWAY_SIM_RUN_TRACE_H

#include "sim/run/run.h"

fabric_tap run_trace_packet;

#endif
