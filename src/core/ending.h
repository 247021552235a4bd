// The end of the process. A driver's compiler must not be at work while its globals are destroyed,
// whether on our threads or, as lavapipe's is, on the thread that runs its queue.
#pragma once

#include <functional>

namespace tilewright {

// The process will wait a few seconds for `is_busy` to be false, unless it has since been forked.
void wait_before_exit(std::function<bool()> is_busy);

bool is_ending();  // Nothing that can be left undone should begin.

}  // namespace tilewright
