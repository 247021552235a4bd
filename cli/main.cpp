#include "command_line.h"

#ifdef _WIN32
#include <vector>

#include "core/platform.h"

// The arguments of `main` would have lost whatever the user's code page lacks.
int wmain(int count, wchar_t** wide) {
  std::vector<std::string> texts(count);
  std::vector<const char*> arguments(count);
  for (int i = 0; i < count; ++i) arguments[i] = (texts[i] = tilewright::utf8_of(wide[i])).c_str();
  return tilewright_command(count, arguments.data());
}
#else
int main(int count, char** arguments) { return tilewright_command(count, arguments); }
#endif
