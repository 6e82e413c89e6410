package qemu

func readTSC() int64
