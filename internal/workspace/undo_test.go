package workspace

import "testing"

func TestUndoRestoresEveryKindOfChange(t *testing.T) {
	p := newRepoPair(t, "mkdir dir; for f in text merged clash mode gone dir/x file; do seq 9 >$f; done; chmod 600 text; printf '\\0' >binary")
	p.guest.sh("echo 2 | tee -a text merged binary >clash; chmod +x mode; rm -r gone dir file; echo 2 >dir; mkdir file; ln -s ../text file/x")
	p.host.sh("sed -i 1s/.*/mine/ merged clash; cp -a . ../before")
	const applied = "deleted dir/x|deleted file|deleted gone|modified binary|conflict clash|added dir|added file/x|merged merged|modified mode|modified text"
	for range 2 {
		copied := p.applies(applied).Files[4].Copy
		p.undoes("binary|"+copied+"|dir|dir/x|file|file/x|gone|merged|mode|text", "")
		p.host.wants("diff -r -x .git . ../before; stat -c %a text mode", "600|644")
	}
}

func TestAnUndoneApplyIsPendingEvenIfTheHostHasDiscardedIt(t *testing.T) {
	p := newRepoPair(t, "seq 9 | tee a more >clash; echo 1 >gone")
	p.guest.sh("echo work | tee -a a more clash; head -c 5000000 /dev/urandom | tee new >../new; rm gone")
	p.applies("deleted gone|modified a|modified clash|modified more|added new")
	p.host.sh("git checkout -q .; git clean -fq")
	p.sync()
	p.guest.sh("test ! -e new; sed -i 1s/.*/later/ more; echo later >>clash")
	p.undoes("", "")
	p.sync()
	if _, err := p.Apply(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	p.host.wants("cmp new ../new; test ! -e gone; tail -qn1 a more clash clash.conflict-*; head -1 more", "work|work|later|work|later")
}

func TestUndoOverwritesNoLaterEdit(t *testing.T) {
	p := newRepoPair(t, "seq 9 | tee apart >same")
	p.guest.sh("echo guest | tee -a apart same >new")
	p.applies("modified apart|added new|modified same")
	p.host.sh("sed -i 1s/.*/mine/ apart; sed -i s/guest/mine/ same new")
	done := p.undoes("apart", "new|same")
	p.host.wants("sed -n '1p; $p' apart; tail -qn1 same new", "mine|9|mine|mine")
	side{t, done.Replaced}.wants("tail -1 same", "9")
}

func TestUndoKeepsWhatItTakesOutIfTheGuestHasGone(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.Volatile = true
	p.guest.sh("echo work | tee a >new")
	p.applies("modified a|added new")
	p.Guest = nil
	side{t, p.undoes("a|new", "").Displaced}.wants("cat a new", "work|work")
	p.host.wants("git status --short", "")
}

func TestUndoLeavesAConflictThatTheUserHasMerged(t *testing.T) {
	p := newRepoPair(t, "seq 9 >a")
	p.guest.sh("echo guest >>a")
	p.host.sh("echo mine >>a")
	copied := p.applies("conflict a").Files[0].Copy
	p.host.sh("echo guest >>a")
	p.sync()
	p.undoes(copied, "")
	p.guest.wants("tail -2 a", "mine|guest")
	p.applies("")
}
