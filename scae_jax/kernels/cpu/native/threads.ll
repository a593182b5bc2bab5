; The CPU's half of handler.ll: runs a kernel's tasks on XLA's thread pool.
;
; It cannot hang: the calling thread takes tasks itself until none is left, and then waits only
; for tasks that other threads are already running. A helper that the pool starts late finds no
; task, and touches nothing but the reference-counted job. So the array of pointers to the buffers
; can stay on the caller's stack.
;
; call.py appends the kernel, as @run_task(task, worker, buffers), and fills in its sizes.

%Job = type { i64, i64, i64, i64, ptr }  ; tasks taken, tasks done, workers seen, references, buffers

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @sched_yield()

define internal void @release(ptr %job) noinline optnone {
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

define internal void @take_tasks(ptr %job) noinline optnone {
  %done = getelementptr %Job, ptr %job, i32 0, i32 1
  %workers = getelementptr %Job, ptr %job, i32 0, i32 2
  %buffers.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %buffers = load ptr, ptr %buffers.at
  %worker = atomicrmw add ptr %workers, i64 1 monotonic
  br label %take
take:
  %task = atomicrmw add ptr %job, i64 1 monotonic
  %exists = icmp slt i64 %task, $tasks
  br i1 %exists, label %run, label %return
run:
  call void @run_task(i64 %task, i64 %worker, ptr %buffers)
  %ignored = atomicrmw add ptr %done, i64 1 release
  br label %take
return:
  ret void
}

define internal void @help(ptr %job) noinline optnone {
  call void @take_tasks(ptr %job)
  call void @release(ptr %job)
  ret void
}

; Asks XLA's pool for one helper. Where there is no pool, the caller does the work alone.
define internal void @request_helper(ptr %frame, ptr %job) noinline optnone {
  %request = alloca %Schedule
  %discard = alloca %Destroy
  %context.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.at
  %partial = insertvalue %Schedule { i64 40, ptr null, ptr null, ptr @help, ptr null }, ptr %context, 2
  %complete = insertvalue %Schedule %partial, ptr %job, 4
  store %Schedule %complete, ptr %request
  %schedule = call ptr @api_function(ptr %frame, i64 11)  ; XLA_FFI_ThreadPool_Schedule
  %error = call ptr %schedule(ptr %request)
  %scheduled = icmp eq ptr %error, null
  br i1 %scheduled, label %return, label %refused
refused:
  %arguments = insertvalue %Destroy { i64 24, ptr null, ptr null }, ptr %error, 2
  store %Destroy %arguments, ptr %discard
  %destroy = call ptr @api_function(ptr %frame, i64 2)  ; XLA_FFI_Error_Destroy
  call void %destroy(ptr %discard)
  call void @release(ptr %job)
  br label %return
return:
  ret void
}

define internal ptr @execute(ptr %frame, ptr %pointers) noinline optnone {
execute:
  %job = call ptr @malloc(i64 40)
  %fresh = insertvalue %Job { i64 0, i64 0, i64 0, i64 $workers, ptr null }, ptr %pointers, 4
  store %Job %fresh, ptr %job
  %done.at = getelementptr %Job, ptr %job, i32 0, i32 1
  br label %recruit
recruit:
  %recruited = phi i64 [ 1, %execute ], [ %one.more, %request ]
  %short = icmp slt i64 %recruited, $workers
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
  %finished = icmp eq i64 %done, $tasks
  br i1 %finished, label %return, label %yield
yield:
  %ignored = call i32 @sched_yield()
  br label %wait
return:
  call void @release(ptr %job)
  ret ptr null
}
