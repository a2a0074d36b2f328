"""Arguments in, one library call, a result out."""
