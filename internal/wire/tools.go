package wire

// The guest's services for its `tools` command.
var (
	// AttachTools puts the command on the guest's PATH. It precedes AcceptTool.
	AttachTools = Service[None, None]{Name: "tools-attach"}
	// AcceptTool waits for the command to be run, sends an empty Data frame, and
	// splices; see package toolcall. The host asks for each, so a guest cannot flood it.
	AcceptTool = Service[None, None]{Name: "tools-accept"}
)
