#pragma once

#include "engine/job.h"
#include "engine/stepper.h"

namespace hearth {

// Processes a job's prompt and generates until the job wants no more. Leaves no step outstanding.
void answer(Job& job, Stepper& stepper, const RunnerShape& shape);

}  // namespace hearth
