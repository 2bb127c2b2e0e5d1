aneroid_layer(support LINKS Threads::Threads xxhash::headers)
add_subdirectory(runtime/kernels)
