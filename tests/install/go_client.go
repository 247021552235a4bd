// Runs the model that its argument names, through cgo.
package main

// #cgo pkg-config: tilewright
// #include <tilewright/c_api.h>
import "C"

import (
	"fmt"
	"os"
	"unsafe"
)

func must(err *C.tw_error) {
	if err != nil {
		panic(C.GoString(C.tw_error_message(err)))
	}
}

func main() {
	var device *C.tw_device
	err := C.tw_device_open(C.CString("tpu"), nil, &device)
	fmt.Println(C.tw_error_code(err) == C.TW_NO_SUCH_DEVICE)
	C.tw_error_release(err)
	must(C.tw_device_open(C.CString("auto"), nil, &device))
	defer C.tw_device_release(device)

	var model *C.tw_model
	must(C.tw_model_load(device, C.CString(os.Args[1]), &model))
	defer C.tw_model_release(model)

	var x, y *C.tw_tensor
	shape, values := []C.int64_t{2, 2}, []float32{1, 0, 1, 2}
	must(C.tw_tensor_create(device, C.TW_FLOAT32, &shape[0], 2, unsafe.Pointer(&values[0]), 16, &x))
	defer C.tw_tensor_release(x)
	input, output := C.tw_model_input(model, 0), C.tw_model_output(model, 0)
	must(C.tw_model_run(model, &input.name, &x, 1, &output.name, &y, 1, nil, nil))
	defer C.tw_tensor_release(y)
	must(C.tw_tensor_read(y, unsafe.Pointer(&values[0]), C.tw_tensor_describe(y).bytes))
	fmt.Println(values)
}
