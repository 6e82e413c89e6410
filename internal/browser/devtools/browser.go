package devtools

// The methods of the browser as a whole.
const (
	SetAutoAttach       Method[AutoAttach, None]                         = "Target.setAutoAttach"
	CreateTarget        Method[NewTarget, Target]                        = "Target.createTarget"
	ActivateTarget      Method[Target, None]                             = "Target.activateTarget"
	CloseTarget         Method[Target, None]                             = "Target.closeTarget"
	AttachToTarget      Method[Attach, Attached]                         = "Target.attachToTarget"
	GetTargets          Method[None, struct{ TargetInfos []TargetInfo }] = "Target.getTargets"
	GetTargetInfo       Method[Target, Attached]                         = "Target.getTargetInfo"
	SetDownloadBehavior Method[DownloadBehavior, None]                   = "Browser.setDownloadBehavior"
	GetCookies          Method[None, Cookies]                            = "Storage.getCookies"
	SetCookies          Method[Cookies, None]                            = "Storage.setCookies"
	InterceptRequests   Method[Interception, None]                       = "Fetch.enable"
	ContinueRequest     Method[Request, None]                            = "Fetch.continueRequest"
	FulfillRequest      Method[Response, None]                           = "Fetch.fulfillRequest"
	AttachedToTarget    Event[Attached]                                  = "Target.attachedToTarget"
	DetachedFromTarget  Event[Attached]                                  = "Target.detachedFromTarget"
	RequestPaused       Event[PausedRequest]                             = "Fetch.requestPaused"
	DownloadWillBegin   Event[None]                                      = "Browser.downloadWillBegin"
)

// AutoAttach asks for a session with each new target of a type, which waits for RunIfWaiting.
type AutoAttach struct {
	AutoAttach bool           `json:"autoAttach"`
	Wait       bool           `json:"waitForDebuggerOnStart"`
	Flatten    bool           `json:"flatten"`
	Filter     []TargetFilter `json:"filter"`
}

// TargetFilter selects targets: a "page" is a tab, and an "iframe" a frame in another process.
type TargetFilter struct {
	Type string `json:"type"`
}

// NewTarget describes a tab to open.
type NewTarget struct {
	URL        string `json:"url"`
	Background bool   `json:"background,omitempty"`
	Hidden     bool   `json:"hidden,omitempty"`
}

// Target names a tab or a frame. Its ID is also that of its topmost frame.
type Target struct {
	ID ID `json:"targetId"`
}

// Attach asks for a session with a target.
type Attach struct {
	Target
	Flatten bool `json:"flatten"`
}

// Attached is a session, and its target.
type Attached struct {
	SessionID  ID
	TargetInfo TargetInfo
}

// TargetInfo comes from the browser's own process, and not from the page's.
type TargetInfo struct {
	TargetID  ID
	Type, URL string
}

// DownloadBehavior says how downloads are handled.
type DownloadBehavior struct {
	Behavior string `json:"behavior"`
	Events   bool   `json:"eventsEnabled"`
}

// Cookies is a list of cookies.
type Cookies struct {
	Cookies []Cookie `json:"cookies"`
}

// Cookie is a cookie in Chromium's form. Identities are stored in this form.
type Cookie struct {
	Name         string        `json:"name"`
	Value        string        `json:"value"`
	Domain       string        `json:"domain"`
	Path         string        `json:"path"`
	Expires      float64       `json:"expires"` // in Unix seconds, or -1 for the end of the session
	HTTPOnly     bool          `json:"httpOnly"`
	Secure       bool          `json:"secure"`
	SameSite     string        `json:"sameSite,omitempty"`
	Priority     string        `json:"priority,omitempty"`
	SourceScheme string        `json:"sourceScheme,omitempty"`
	SourcePort   int           `json:"sourcePort,omitempty"`
	PartitionKey *PartitionKey `json:"partitionKey,omitempty"`
}

// PartitionKey confines a cookie to the frames of one site.
type PartitionKey struct {
	TopLevelSite         string `json:"topLevelSite"`
	HasCrossSiteAncestor bool   `json:"hasCrossSiteAncestor"`
}

// Interception says which requests wait for ContinueRequest or FulfillRequest.
type Interception struct {
	Patterns []RequestPattern `json:"patterns"`
}

// RequestPattern selects requests by resource type.
type RequestPattern struct {
	ResourceType string `json:"resourceType"`
}

// Request names a paused request.
type Request struct {
	ID ID `json:"requestId"`
}

// PausedRequest is a request that waits for ContinueRequest or FulfillRequest.
type PausedRequest struct {
	RequestID ID
	Request   struct{ URL string }
}

// Response answers a request in place of its server.
type Response struct {
	Request
	Status  int      `json:"responseCode"`
	Headers []Header `json:"responseHeaders"`
	Body    []byte   `json:"body"`
}

// Header is an HTTP header of a Response.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
