package wire

// The services of a desktop.
var (
	// Screenshot sends the screen in Data frames, up to End: four bytes a pixel,
	// blue first, compressed as one S2 block. It replies with the screen's size.
	Screenshot = Service[None, Point]{Name: "screenshot"}
	// Input makes a gesture, and returns once the programs have taken notice.
	Input = Service[Gesture, None]{Name: "input"}
	// View splices the call to the VNC server.
	View = Service[None, None]{Name: "view"}
	// CheckDesktop fails, with the cure, unless there is a desktop.
	CheckDesktop = Service[None, None]{Name: "check desktop"}
)

// Point is a pixel, counted from the top left.
type Point struct {
	X int `json:"x"`
	Y int `json:"y"`
}

// Keysym is X's number for what a key means.
type Keysym uint32

// Button is X's number for a button of the mouse.
type Button uint8

// Gesture is what one does with the mouse, in the order of these fields, or else with the keyboard.
type Gesture struct {
	// At is where the pointer goes.
	At *Point `json:"at,omitempty"`
	// Hold is pressed until the mouse is done.
	Hold []Keysym `json:"hold,omitempty"`
	// Button is clicked Clicks times, and then dragged to To.
	Button Button `json:"button,omitempty"`
	Clicks int    `json:"clicks,omitempty"`
	To     *Point `json:"to,omitempty"`
	// Chords are pressed one after another, each with its keys together.
	Chords [][]Keysym `json:"chords,omitempty"`
}
