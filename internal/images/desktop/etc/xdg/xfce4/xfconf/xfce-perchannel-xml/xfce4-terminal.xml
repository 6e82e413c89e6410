<channel name="xfce4-terminal" version="1.0">
  <property name="command-login-shell" type="bool" value="true"/>
  <property name="font-use-system" type="bool" value="true"/>
  <property name="misc-show-unsafe-paste-dialog" type="bool" value="false"/>
</channel>
