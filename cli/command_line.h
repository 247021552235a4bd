// The `tilewright` command. A wheel has it inside the Python module, which spares it a copy of the
// library.
#pragma once

#include "core/platform/export.h"

// The arguments are UTF-8. Gives 0 on success, 1 on failure, and 2 for a wrong command line.
TILEWRIGHT_EXPORT int tilewright_command(int count, const char* const* arguments);
