// Compiles 0.hlsl, 1.hlsl and so on with the DXC that its argument names, as wgpu would for
// Direct3D 12. Prints each refusal, and how many passed.
#include <windows.h>
// It needs the header above.
#include <dxcapi.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

int main(int, char** arguments) {
  const HMODULE dxc = LoadLibraryExA(arguments[1], nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  const auto create =
      reinterpret_cast<DxcCreateInstanceProc>(GetProcAddress(dxc, "DxcCreateInstance"));
  IDxcCompiler3* compiler = nullptr;
  if (!create || FAILED(create(CLSID_DxcCompiler, IID_PPV_ARGS(&compiler)))) return 1;
  int passed = 0;
  for (int number = 0; std::ifstream file{std::to_string(number) + ".hlsl"}; ++number) {
    const std::string text(std::istreambuf_iterator<char>(file), {});
    const DxcBuffer source{text.data(), text.size(), CP_UTF8};
    std::vector options = {L"-T", L"cs_6_0", L"-HV", L"2018", L"-Ges", L"-no-warnings"};
    if (text.find("half2") != std::string::npos) {  // Or else a half would be a float.
      options[1] = L"cs_6_2";
      options.push_back(L"-enable-16bit-types");
    }
    IDxcResult* result = nullptr;
    HRESULT status =
        compiler->Compile(&source, options.data(), options.size(), nullptr, IID_PPV_ARGS(&result));
    if (FAILED(status)) return 1;
    result->GetStatus(&status);
    passed += SUCCEEDED(status);
    if (IDxcBlobEncoding* errors = nullptr; FAILED(status) && result->GetErrorBuffer(&errors) == 0)
      std::cout << number << ": " << static_cast<const char*>(errors->GetBufferPointer()) << '\n';
    result->Release();
  }
  std::cout << passed << " passed\n";
}
