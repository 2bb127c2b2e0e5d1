aneroid_layer(support LINKS Threads::Threads xxhash::headers)
