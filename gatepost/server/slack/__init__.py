"""Takes clicks on the messages of `listeners/slack`, in Socket Mode or over signed HTTP.

`connection` is the two ways in, and `clicks` what happens then: a `dialog` opens, and its submission is the vote of
whoever `people` says that the account is, unless `second_names` finds that they may count twice. `setup` checks the
app at the start.
"""
