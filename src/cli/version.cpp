#include "cli/version.h"

namespace hearth {

Version version() { return {HEARTH_VERSION, HEARTH_COMMIT, HEARTH_BUILD_NUMBER}; }

}  // namespace hearth
