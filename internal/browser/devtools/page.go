package devtools

import "encoding/json"

// The methods of a tab or a frame.
const (
	RunIfWaiting         Method[None, None]                         = "Runtime.runIfWaitingForDebugger"
	EnablePage           Method[None, None]                         = "Page.enable"
	EnableNetwork        Method[None, None]                         = "Network.enable"
	BypassServiceWorker  Method[Bypass, None]                       = "Network.setBypassServiceWorker"
	InterceptFileChooser Method[Switch, None]                       = "Page.setInterceptFileChooserDialog"
	EmulateFocus         Method[Switch, None]                       = "Emulation.setFocusEmulationEnabled"
	SetViewport          Method[Viewport, None]                     = "Emulation.setDeviceMetricsOverride"
	Navigate             Method[Address, Navigation]                = "Page.navigate"
	StopLoading          Method[None, None]                         = "Page.stopLoading"
	GetHistory           Method[None, History]                      = "Page.getNavigationHistory"
	GoToHistoryEntry     Method[HistoryEntry, None]                 = "Page.navigateToHistoryEntry"
	GetFrameTree         Method[None, struct{ FrameTree Frames }]   = "Page.getFrameTree"
	HandleDialog         Method[DialogAnswer, None]                 = "Page.handleJavaScriptDialog"
	CaptureScreenshot    Method[None, struct{ Data []byte }]        = "Page.captureScreenshot"
	CaptureSnapshot      Method[SnapshotRequest, Snapshot]          = "DOMSnapshot.captureSnapshot"
	CreateIsolatedWorld  Method[World, Context]                     = "Page.createIsolatedWorld"
	GetFrameOwner        Method[FrameRef, Node]                     = "DOM.getFrameOwner"
	ResolveNode          Method[Node, struct{ Object Object }]      = "DOM.resolveNode"
	GetContentQuads      Method[Node, struct{ Quads [][8]float64 }] = "DOM.getContentQuads"
	CallFunction         Method[FunctionCall, FunctionResult]       = "Runtime.callFunctionOn"
	DispatchMouse        Method[MouseEvent, None]                   = "Input.dispatchMouseEvent"
	DispatchKey          Method[KeyEvent, None]                     = "Input.dispatchKeyEvent"
	InsertText           Method[Text, None]                         = "Input.insertText"
	FrameNavigated       Event[Frames]                              = "Page.frameNavigated"
	DialogOpening        Event[struct{ Type, Message string }]      = "Page.javascriptDialogOpening"
	TargetCrashed        Event[None]                                = "Inspector.targetCrashed"
	FileChooserOpened    Event[None]                                = "Page.fileChooserOpened"
)

// Switch turns something on.
type Switch struct {
	Enabled bool `json:"enabled"`
}

// Bypass is the parameter of BypassServiceWorker.
type Bypass struct {
	Bypass bool `json:"bypass"`
}

// Viewport is the size of a tab.
type Viewport struct {
	Width  int  `json:"width"`
	Height int  `json:"height"`
	Scale  int  `json:"deviceScaleFactor"`
	Mobile bool `json:"mobile"`
}

// Address is the URL to navigate to.
type Address struct {
	URL string `json:"url"`
}

// Navigation is the result of Navigate.
type Navigation struct {
	ErrorText  string
	IsDownload bool
}

// History is a tab's navigation history.
type History struct {
	CurrentIndex int
	Entries      []struct {
		ID  int
		URL string
	}
}

// HistoryEntry names an entry of a History.
type HistoryEntry struct {
	ID int `json:"entryId"`
}

// Frames is a frame, with those below it that share its process.
type Frames struct {
	Frame       Frame
	ChildFrames []Frames
}

// Frame describes a frame and the document in it.
type Frame struct {
	ID ID
	// LoaderID changes with the document.
	LoaderID         ID
	URL, URLFragment string
	// UnreachableURL is set on Chromium's own error pages.
	UnreachableURL string
}

// FrameRef names a Frame.
type FrameRef struct {
	ID ID `json:"frameId"`
}

// DialogAnswer closes an alert or the like.
type DialogAnswer struct {
	Accept bool `json:"accept"`
}

// World asks for a context that shares a frame's DOM, but none of its scripts' objects.
type World struct {
	FrameRef
	Name string `json:"worldName"`
}

// Context is where scripts run.
type Context struct {
	ID int `json:"executionContextId,omitempty"`
}

// Node names a node of a process's DOM, and optionally the Context to resolve it in.
type Node struct {
	ID      int `json:"backendNodeId"`
	Context int `json:"executionContextId,omitempty"`
}

// Object is a script's object. It lasts no longer than its document.
type Object struct {
	ID ID `json:"objectId,omitempty"`
}

// FunctionCall runs a function on an Object, or else in a Context.
type FunctionCall struct {
	Object        ID         `json:"objectId,omitempty"`
	Context       int        `json:"executionContextId,omitempty"`
	Function      string     `json:"functionDeclaration"`
	Arguments     []Argument `json:"arguments"`
	ReturnByValue bool       `json:"returnByValue"`
}

// Argument is a function's argument or result.
type Argument struct {
	Value json.RawMessage `json:"value"`
}

// FunctionResult is what a function returned, unless it threw.
type FunctionResult struct {
	Result           Argument
	ExceptionDetails *None
}

// MouseEvent is a mouse event at a point of the viewport.
type MouseEvent struct {
	Type       string  `json:"type"`
	X          float64 `json:"x"`
	Y          float64 `json:"y"`
	Button     string  `json:"button,omitempty"`
	ClickCount int     `json:"clickCount,omitempty"`
}

// KeyEvent has no field for modifiers, so that no chord can copy or paste.
type KeyEvent struct {
	Type    string `json:"type"`
	Key     string `json:"key"`
	Code    string `json:"code"`
	KeyCode int    `json:"windowsVirtualKeyCode"`
	Text    string `json:"text,omitempty"`
}

// Text is text to insert at the focus.
type Text struct {
	Text string `json:"text"`
}

// SnapshotRequest names the computed styles that a Snapshot is to have.
type SnapshotRequest struct {
	Styles []string `json:"computedStyles"`
}

// Snapshot is the documents of one process's part of a tab. It gives each string
// as an index into Strings.
type Snapshot struct {
	Documents Documents
	Strings   []string
}

// Document is a table of nodes, in the order of the flat tree, and one of their boxes.
type Document struct {
	FrameID, Title               int
	ScrollOffsetX, ScrollOffsetY float64
	Nodes                        struct {
		ParentIndex, NodeName, NodeValue, BackendNodeID []int
		Attributes                                      [][]int // names and values, in turn
		TextValue, InputValue, ContentDocumentIndex     Sparse
		InputChecked, OptionSelected, IsClickable       Sparse
	}
	Layout struct {
		NodeIndex, Text []int
		Styles          [][]int
		Bounds          [][4]float64 // x, y, width and height, in the document
	}
}

// Sparse is a column in which few nodes have a value. A boolean column has no Value.
type Sparse struct{ Index, Value []int }
