"""Opening TVMScript and TVM's saved JSON, without running any code of the file's."""
