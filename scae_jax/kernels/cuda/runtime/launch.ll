; The GPU's half of ../../cpu/native/handler.ll: launches a kernel on XLA's stream.
;
; The kernel's one argument is the array of pointers. Nothing here allocates or waits, so XLA may
; record the launch in a CUDA graph. call.py fills in the driver's addresses and the sizes.

@complaint = internal constant [33 x i8] c"The kernel %s did not start: %s.\00"
@unknown = internal constant [14 x i8] c"unknown error\00"
@absent = internal constant [28 x i8] c"it was prepared with no GPU\00"

define internal ptr @execute(ptr %frame, ptr %pointers) {
  %request = alloca %Stream
  %parameters = alloca ptr
  %reason.at = alloca ptr
  %message = alloca [512 x i8]
  store ptr @absent, ptr %reason.at
  %kernel = inttoptr i64 $kernel_address to ptr
  %unloaded = icmp eq ptr %kernel, null
  br i1 %unloaded, label %complain, label %ask
ask:
  %context.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.at
  %question = insertvalue %Stream { i64 32, ptr null, ptr null, ptr null }, ptr %context, 2
  store %Stream %question, ptr %request
  %get = call ptr @api_function(ptr %frame, i64 4)  ; XLA_FFI_Stream_Get
  %refusal = call ptr %get(ptr %request)
  %answered = icmp eq ptr %refusal, null
  br i1 %answered, label %start, label %refused
refused:
  ret ptr %refusal
start:
  %stream.at = getelementptr %Stream, ptr %request, i32 0, i32 3
  %stream = load ptr, ptr %stream.at
  store ptr %pointers, ptr %parameters
  %launch = inttoptr i64 $launch_address to ptr  ; cuLaunchKernel
  %status = call i32 %launch(ptr %kernel, i32 $blocks, i32 1, i32 1, i32 $threads, i32 1, i32 1, i32 0, ptr %stream, ptr %parameters, ptr null)
  %started = icmp eq i32 %status, 0
  br i1 %started, label %done, label %explain
done:
  ret ptr null
explain:
  %describe = inttoptr i64 $describe_address to ptr  ; cuGetErrorString
  %ignored = call i32 %describe(i32 %status, ptr %reason.at)
  br label %complain
complain:
  %given = load ptr, ptr %reason.at
  %silent = icmp eq ptr %given, null
  %reason = select i1 %silent, ptr @unknown, ptr %given
  %length = call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 512, ptr @complaint, ptr @name, ptr %reason)
  %error = call ptr @new_error(ptr %frame, i32 13, ptr %message)  ; INTERNAL
  ret ptr %error
}
