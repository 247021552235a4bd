// A browser cannot block. There, a call that would wait for the device or for a file starts that
// work and throws this. It has changed nothing that matters, and is made again once the work is
// done.
#pragma once

namespace tilewright {

struct Pending {};

}  // namespace tilewright
