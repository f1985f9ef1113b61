#!/bin/sh
# Prints a program whose names are markup, a formula and terminal commands.
printf '%s\n' 'dim n = 64' \
  '# </script><script>document.title = "taken"</script>' \
  'func main(%"<b>in</b>": f32[n]) {' \
  '  %"<img src=x onerror=alert(1)>" = exp(%"<b>in</b>") from "=1+1"'
printf '  %%"\033[2J\342\200\256up" = tanh(%%"<img src=x onerror=alert(1)>") from "@SUM(A1),\\"x\\""\n'
printf '  return %%"\033[2J\342\200\256up"\n}\n'
