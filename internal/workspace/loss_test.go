package workspace

import "testing"

func TestWhatApplyRecordsIsOnTheGuestsDisk(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a; echo 1 >b")
	flushed := func(want int32) {
		t.Helper()
		if got := p.flushes.Swap(0); got != want {
			t.Errorf("%d flushes, want %d", got, want)
		}
	}
	p.guest.sh("echo 2 >a")
	p.applies("modified a")
	flushed(0)

	p.Volatile = false
	p.guest.sh("echo 3 >a; rm b")
	_, err := p.Diff(t.Context(), nil, func(Patch) error { return nil })
	check(t, err)
	flushed(0)
	p.applies("deleted b", "b")
	flushed(1)
	p.applies("modified a")
	flushed(2) // it may have changed again after the survey
}

func TestApplyKeepsWhatGitDoesNotHave(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a; echo 1 >b")
	p.host.sh("echo mine >>a; mkdir d; echo notes >d/notes; ln -s a link")
	p.sync()
	p.guest.sh("git stash -uq; echo 2 >b")
	backup := side{t, p.applies("deleted d/notes|deleted link|modified a|modified b").Backup}
	backup.holds("a d/notes link")
	backup.wants("cat link d/notes", "1|mine|notes")
	p.guest.sh("echo 3 >a; chmod +x b")
	if done := p.applies("modified a|modified b"); done.Backup != "" {
		t.Errorf("nothing was lost, but there is %s", done.Backup)
	}
}

func TestWhatApplyLeavesIsStillWork(t *testing.T) {
	for script, outcome := range map[string]string{"echo 2 >a; git stash -q": "", "mkdir d; echo x >d/HEAD": "refused d/HEAD"} {
		p := newRepoPair(t, "echo 1 >a")
		p.guest.sh(script)
		done := p.applies(outcome)
		work, err := p.Unapplied(t.Context())
		if check(t, err); work.IsEmpty() || done.Stashed != (outcome == "") {
			t.Errorf("after %s, apply says %+v and leaves %+v", script, done, work)
		}
	}
}

func TestAPointerDoesNotReplaceItsFile(t *testing.T) {
	p := newRepoPair(t, `git config filter.lfs.clean 'echo `+lfsPointer+`v1; sha1sum'; echo '*.bin filter=lfs' >.gitattributes
		echo real >x.bin; echo `+lfsPointer+`v1 >pointer`)
	p.guest.sh("rm x.bin; git reset -q --hard; echo oid >>pointer")
	p.applies("modified pointer|refused x.bin")
	p.host.wants("cat x.bin", "real")
}
