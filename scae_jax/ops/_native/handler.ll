; An XLA FFI handler (xla/ffi/api/c_api.h) that runs a kernel's tasks on XLA's thread pool.
;
; It cannot hang: the calling thread takes tasks itself until none is left, and then waits only
; for tasks that other threads are already running. A helper that the pool starts late finds no
; task, and touches nothing but the reference-counted job.
;
; runtime.py appends the kernel, as @run_task(task, worker, buffers), and its sizes.

%Extension = type { i64, i32, ptr, ptr }             ; size, type, next, metadata
%Metadata = type { i64, i64, ptr, i32, i32, i32 }    ; size, version (size, extension, major, minor), traits
%Buffers = type { i64, ptr, i64, ptr, ptr }          ; size, extension, count, types, buffers
%Buffer = type { i64, ptr, i32, ptr }                ; size, extension, dtype, data
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers }  ; size, extension, api, context, stage, arguments, results
%Api = type { i64, ptr, [3 x i64], ptr, [12 x ptr] } ; size, extension, version, internal, functions
%Schedule = type { i64, ptr, ptr, ptr, ptr }         ; size, extension, context, function, data
%Destroy = type { i64, ptr, ptr }                    ; size, extension, error
%Job = type { i64, i64, i64, i64, [0 x ptr] }        ; tasks taken, tasks done, workers seen, references, buffers

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @sched_yield()

define internal void @release(ptr %job) {
  %references = getelementptr %Job, ptr %job, i32 0, i32 3
  %before = atomicrmw sub ptr %references, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  br i1 %last, label %free, label %return
free:
  call void @free(ptr %job)
  br label %return
return:
  ret void
}

define internal void @take_tasks(ptr %job) noinline {
  %tasks = load i64, ptr @task_count
  %done = getelementptr %Job, ptr %job, i32 0, i32 1
  %workers = getelementptr %Job, ptr %job, i32 0, i32 2
  %buffers = getelementptr %Job, ptr %job, i32 0, i32 4
  %worker = atomicrmw add ptr %workers, i64 1 monotonic
  br label %take
take:
  %task = atomicrmw add ptr %job, i64 1 monotonic
  %exists = icmp slt i64 %task, %tasks
  br i1 %exists, label %run, label %return
run:
  call void @run_task(i64 %task, i64 %worker, ptr %buffers)
  %ignored = atomicrmw add ptr %done, i64 1 release
  br label %take
return:
  ret void
}

define internal void @help(ptr %job) {
  call void @take_tasks(ptr %job)
  call void @release(ptr %job)
  ret void
}

; Copies the data pointers of a %Buffers to %target, and returns where the copy ends.
define internal ptr @copy_pointers(ptr %source, ptr %target) {
entry:
  %count.at = getelementptr %Buffers, ptr %source, i32 0, i32 2
  %list.at = getelementptr %Buffers, ptr %source, i32 0, i32 4
  %count = load i64, ptr %count.at
  %list = load ptr, ptr %list.at
  br label %head
head:
  %i = phi i64 [ 0, %entry ], [ %next, %copy ]
  %slot = getelementptr ptr, ptr %target, i64 %i
  %more = icmp slt i64 %i, %count
  br i1 %more, label %copy, label %return
copy:
  %buffer.at = getelementptr ptr, ptr %list, i64 %i
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.at
  store ptr %data, ptr %slot
  %next = add i64 %i, 1
  br label %head
return:
  ret ptr %slot
}

; Asks XLA's pool for one helper. Where there is no pool, the caller does the work alone.
define internal void @request_helper(ptr %frame, ptr %job) {
  %request = alloca %Schedule
  %discard = alloca %Destroy
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %context.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %api = load ptr, ptr %api.at
  %context = load ptr, ptr %context.at
  %partial = insertvalue %Schedule { i64 40, ptr null, ptr null, ptr @help, ptr null }, ptr %context, 2
  %complete = insertvalue %Schedule %partial, ptr %job, 4
  store %Schedule %complete, ptr %request
  %schedule.at = getelementptr %Api, ptr %api, i32 0, i32 4, i32 11  ; XLA_FFI_ThreadPool_Schedule
  %schedule = load ptr, ptr %schedule.at
  %error = call ptr %schedule(ptr %request)
  %scheduled = icmp eq ptr %error, null
  br i1 %scheduled, label %return, label %refused
refused:
  %arguments = insertvalue %Destroy { i64 24, ptr null, ptr null }, ptr %error, 2
  store %Destroy %arguments, ptr %discard
  %destroy.at = getelementptr %Api, ptr %api, i32 0, i32 4, i32 2    ; XLA_FFI_Error_Destroy
  %destroy = load ptr, ptr %destroy.at
  call void %destroy(ptr %discard)
  call void @release(ptr %job)
  br label %return
return:
  ret void
}

define ptr @handler(ptr %frame) {
  %extension.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.at
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %execute, label %inspect
inspect:
  %type.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %type = load i32, ptr %type.at
  %wants.metadata = icmp eq i32 %type, 1
  br i1 %wants.metadata, label %describe, label %execute
describe:
  ; Written against version 0.3 of the interface, with no traits.
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  %traits = getelementptr %Metadata, ptr %metadata, i32 0, i32 5
  store { i64, ptr, i32, i32 } { i64 24, ptr null, i32 0, i32 3 }, ptr %version
  store i32 0, ptr %traits
  ret ptr null
execute:
  %tasks = load i64, ptr @task_count
  %workers = load i64, ptr @worker_count
  %buffer.count = load i64, ptr @buffer_count
  %words = add i64 %buffer.count, 4
  %job = call ptr @calloc(i64 %words, i64 8)
  %done.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %references = getelementptr %Job, ptr %job, i32 0, i32 3
  %buffers = getelementptr %Job, ptr %job, i32 0, i32 4
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  store i64 %workers, ptr %references
  %after.arguments = call ptr @copy_pointers(ptr %arguments, ptr %buffers)
  %after.results = call ptr @copy_pointers(ptr %results, ptr %after.arguments)
  br label %recruit
recruit:
  %recruited = phi i64 [ 1, %execute ], [ %one.more, %request ]
  %short = icmp slt i64 %recruited, %workers
  br i1 %short, label %request, label %work
request:
  call void @request_helper(ptr %frame, ptr %job)
  %one.more = add i64 %recruited, 1
  br label %recruit
work:
  call void @take_tasks(ptr %job)
  br label %wait
wait:
  %done = load atomic i64, ptr %done.at acquire, align 8
  %finished = icmp eq i64 %done, %tasks
  br i1 %finished, label %return, label %yield
yield:
  %ignored = call i32 @sched_yield()
  br label %wait
return:
  call void @release(ptr %job)
  ret ptr null
}
