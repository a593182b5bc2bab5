; The XLA FFI handler (xla/ffi/api/c_api.h) of every kernel, on CPUs and GPUs alike.
;
; It answers XLA's question about itself, refuses buffers other than those that the kernel was
; compiled for, and gathers the rest into one array of pointers for @execute, which threads.ll and
; cuda/runtime/launch.ll each define. runtime.py fills in the names after dollar signs and appends
; the tables, and header.py checks these layouts against the installed header.

%Extension = type { i64, i32, ptr, ptr }             ; size, type, next, metadata
%Version = type { i64, ptr, i32, i32 }               ; size, extension, major, minor
%Metadata = type { i64, %Version, i32 }              ; size, version, traits
%Buffers = type { i64, ptr, i64, ptr, ptr }          ; size, extension, count, types, buffers
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }      ; size, extension, dtype, data, rank, sizes
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers }  ; size, extension, api, context, stage, arguments, results
%Api = type { i64, ptr, %Version, ptr, [12 x ptr] }  ; size, extension, version, internal, functions
%Create = type { i64, ptr, ptr, i32 }                ; size, extension, message, code
%Destroy = type { i64, ptr, ptr }                    ; size, extension, error
%Schedule = type { i64, ptr, ptr, ptr, ptr }         ; size, extension, context, function, data
%Stream = type { i64, ptr, ptr, ptr }                ; size, extension, context, stream

@argument = internal constant [9 x i8] c"argument\00"
@result = internal constant [7 x i8] c"result\00"
@wrong_count = internal constant [52 x i8] c"The kernel %s has a wrong %s count: %lld, not %lld.\00"
@wrong_type = internal constant [55 x i8] c"The kernel %s has a wrong type in %s %lld: %s, not %s.\00"
@wrong_rank = internal constant [59 x i8] c"The kernel %s has a wrong rank in %s %lld: %lld, not %lld.\00"
@wrong_size = internal constant [70 x i8] c"The kernel %s has a wrong size in %s %lld, axis %lld: %lld, not %lld.\00"

declare i32 @snprintf(ptr, i64, ptr, ...)

define internal ptr @api_function(ptr %frame, i64 %index) noinline optnone {
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.at
  %function.at = getelementptr %Api, ptr %api, i32 0, i32 4, i64 %index
  %function = load ptr, ptr %function.at
  ret ptr %function
}

define internal ptr @new_error(ptr %frame, i32 %code, ptr %message) noinline optnone {
  %request = alloca %Create
  %worded = insertvalue %Create { i64 28, ptr null, ptr null, i32 0 }, ptr %message, 2
  %arguments = insertvalue %Create %worded, i32 %code, 3
  store %Create %arguments, ptr %request
  %create = call ptr @api_function(ptr %frame, i64 0)  ; XLA_FFI_Error_Create
  %error = call ptr %create(ptr %request)
  ret ptr %error
}

; Indexes @type_names, whose first entry stands for a type that the installed header lacks.
define internal ptr @type_name(i64 %dtype) noinline optnone {
  %known = icmp ult i64 %dtype, $type_count
  %index = select i1 %known, i64 %dtype, i64 0
  %name = getelementptr [$type_width x i8], ptr @type_names, i64 %index
  ret ptr %name
}

; Holds a %Buffers to a signature: a count, then each buffer's dtype, rank and sizes. Returns null,
; with their data's addresses in %pointers, or an error that names the first difference.
define internal ptr @gather(ptr %frame, ptr %role, ptr %given.at, ptr %signature, ptr %pointers) noinline optnone {
entry:
  %message = alloca [512 x i8]
  %given = load %Buffers, ptr %given.at
  %count = extractvalue %Buffers %given, 2
  %list = extractvalue %Buffers %given, 4
  %count.wanted = load i64, ptr %signature
  %first = getelementptr i64, ptr %signature, i64 1
  %count.right = icmp eq i64 %count, %count.wanted
  br i1 %count.right, label %buffers, label %miscounted
buffers:
  %i = phi i64 [ 0, %entry ], [ %i.next, %axes ]
  %wanted = phi ptr [ %first, %entry ], [ %size.wanted.at, %axes ]
  %i.next = add i64 %i, 1
  %more.buffers = icmp slt i64 %i, %count
  br i1 %more.buffers, label %compare.type, label %accept
compare.type:
  %listed = getelementptr ptr, ptr %list, i64 %i
  %buffer.at = load ptr, ptr %listed
  %buffer = load %Buffer, ptr %buffer.at
  %data = extractvalue %Buffer %buffer, 3
  %slot = getelementptr ptr, ptr %pointers, i64 %i
  store ptr %data, ptr %slot
  %dtype.narrow = extractvalue %Buffer %buffer, 2
  %dtype = zext i32 %dtype.narrow to i64
  %dtype.wanted = load i64, ptr %wanted
  %dtype.right = icmp eq i64 %dtype, %dtype.wanted
  br i1 %dtype.right, label %compare.rank, label %mistyped
compare.rank:
  %rank = extractvalue %Buffer %buffer, 4
  %sizes = extractvalue %Buffer %buffer, 5
  %rank.wanted.at = getelementptr i64, ptr %wanted, i64 1
  %sizes.wanted = getelementptr i64, ptr %wanted, i64 2
  %rank.wanted = load i64, ptr %rank.wanted.at
  %rank.right = icmp eq i64 %rank, %rank.wanted
  br i1 %rank.right, label %axes, label %misranked
axes:
  %axis = phi i64 [ 0, %compare.rank ], [ %axis.next, %compare.size ]
  %size.wanted.at = getelementptr i64, ptr %sizes.wanted, i64 %axis  ; After the last: the next buffer.
  %more.axes = icmp slt i64 %axis, %rank
  br i1 %more.axes, label %compare.size, label %buffers
compare.size:
  %size.at = getelementptr i64, ptr %sizes, i64 %axis
  %size = load i64, ptr %size.at
  %size.wanted = load i64, ptr %size.wanted.at
  %axis.next = add i64 %axis, 1
  %size.right = icmp eq i64 %size, %size.wanted
  br i1 %size.right, label %axes, label %missized
accept:
  ret ptr null
miscounted:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 512, ptr @wrong_count, ptr @name, ptr %role, i64 %count, i64 %count.wanted)
  br label %refuse
mistyped:
  %type = call ptr @type_name(i64 %dtype)
  %type.wanted = call ptr @type_name(i64 %dtype.wanted)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 512, ptr @wrong_type, ptr @name, ptr %role, i64 %i, ptr %type, ptr %type.wanted)
  br label %refuse
misranked:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 512, ptr @wrong_rank, ptr @name, ptr %role, i64 %i, i64 %rank, i64 %rank.wanted)
  br label %refuse
missized:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 512, ptr @wrong_size, ptr @name, ptr %role, i64 %i, i64 %axis, i64 %size, i64 %size.wanted)
  br label %refuse
refuse:
  %error = call ptr @new_error(ptr %frame, i32 3, ptr %message)  ; INVALID_ARGUMENT
  ret ptr %error
}

; The installed header's, whose layouts have been checked; or the asker's, since a GPU plugin may
; be older than JAX, and refuses a handler from its future.
define internal i32 @declared_version(ptr %frame) noinline optnone {
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.at
  %untold = icmp eq ptr %api, null
  br i1 %untold, label %ours, label %compare
ours:
  ret i32 $minor_version
compare:
  %theirs.at = getelementptr %Api, ptr %api, i32 0, i32 2, i32 3
  %theirs = load i32, ptr %theirs.at
  %older = icmp slt i32 %theirs, $minor_version
  %minor = select i1 %older, i32 %theirs, i32 $minor_version
  ret i32 %minor
}

define ptr @handler(ptr %frame) noinline optnone {
  %pointers = alloca [$buffer_count x ptr]
  %extension.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.at
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %check.arguments, label %inspect
inspect:
  %type.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %type = load i32, ptr %type.at
  %wants.metadata = icmp eq i32 %type, 1
  br i1 %wants.metadata, label %describe, label %check.arguments
describe:
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  %traits.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  %minor = call i32 @declared_version(ptr %frame)
  %version = insertvalue %Version { i64 24, ptr null, i32 0, i32 0 }, i32 %minor, 3
  store %Version %version, ptr %version.at
  store i32 $traits, ptr %traits.at
  ret ptr null
check.arguments:
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %bad.arguments = call ptr @gather(ptr %frame, ptr @argument, ptr %arguments, ptr @argument_signature, ptr %pointers)
  %arguments.right = icmp eq ptr %bad.arguments, null
  br i1 %arguments.right, label %check.results, label %refuse
check.results:
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %after.arguments = getelementptr ptr, ptr %pointers, i64 $argument_count
  %bad.results = call ptr @gather(ptr %frame, ptr @result, ptr %results, ptr @result_signature, ptr %after.arguments)
  %results.right = icmp eq ptr %bad.results, null
  br i1 %results.right, label %run, label %refuse
refuse:
  %refusal = phi ptr [ %bad.arguments, %check.arguments ], [ %bad.results, %check.results ]
  ret ptr %refusal
run:
  %error = call ptr @execute(ptr %frame, ptr %pointers)
  ret ptr %error
}
