// Tests are built without ThreadSanitizer, and the linker keeps the first copy of an inline
// function that it meets. This file is built with it and linked first, so that the sanitizer sees
// the atomic counts, strong and weak, by which one thread's last use of a shared object comes
// before another's deletion of it.
#include <memory>

namespace longhaul::testing {

void Release(std::shared_ptr<void>& pointer) { pointer.reset(); }
void Release(std::weak_ptr<void>& pointer) { pointer.reset(); }
std::shared_ptr<void> Lock(const std::weak_ptr<void>& pointer) { return pointer.lock(); }

}  // namespace longhaul::testing
